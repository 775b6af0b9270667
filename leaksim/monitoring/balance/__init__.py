"""The closed balance of a zone whose inflow and supply are both metered."""
