"""The dataset: its passes, its folds, and its rows as moments or held in memory."""
