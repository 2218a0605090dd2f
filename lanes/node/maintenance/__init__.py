"""The duties that any node may do for the whole queue. None needs a leader."""
