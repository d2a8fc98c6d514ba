"""Pure functions from an analyzed run to text, tables and figures."""
