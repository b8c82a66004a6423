"""The colours of every plot and demo. The hues are Okabe and Ito's, which stay apart under colour blindness."""

BLUE, ORANGE, GREEN, PURPLE, AMBER, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, AMBER, SKY)
INK, MUTED, FAINT, GRID = "#1f2933", "#5f6b76", "#b8c0c8", "#e9ecef"
