"""Works on saved runs for the command and the viewer: it lists, searches, sums up, compares and explains them."""
