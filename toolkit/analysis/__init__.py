"""Audits, held-out tests, reasons and facts about a problem."""
