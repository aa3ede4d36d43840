"""`evaluate()`: forks many saved runs of one function, and compares the new runs with the old ones."""
