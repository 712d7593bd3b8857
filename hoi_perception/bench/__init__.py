"""Measures the product on made-up input whose right answer is known."""
