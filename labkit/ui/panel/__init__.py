"""The panel. `session` holds its state and needs no browser; `widgets` shows a session."""
