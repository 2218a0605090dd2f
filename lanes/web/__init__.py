"""The dashboard, the morning report and the metrics."""
