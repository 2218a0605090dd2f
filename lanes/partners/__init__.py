"""The partner gate: every request to an outside service passes its limits here."""
