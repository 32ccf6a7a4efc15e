"""`rank`: systems in order, by a panel that audits itself. It decides nothing."""
