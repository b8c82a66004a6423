"""What people read and look at: the terminal summary, plots, the HTML report and the demos."""
