"""Every rule of tiers or amounts that the response allows."""
