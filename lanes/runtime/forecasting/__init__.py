"""Recording timings, keeping the forecast current, and alerting."""
