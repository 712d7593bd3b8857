"""The demo page, and the serving that it shares with the review page."""
