"""What Linux knows and does about our processes."""
