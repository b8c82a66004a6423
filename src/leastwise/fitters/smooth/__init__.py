"""Penalised curves and surfaces, each smoothed by as much as its data call for."""
