"""What the planner reads and stores."""
