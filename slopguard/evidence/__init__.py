"""What the world says: indexes, names, feeds, wheels' contents and git's dates."""
