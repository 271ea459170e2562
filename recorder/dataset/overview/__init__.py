"""The report of `recorder info`, and the review page's overview."""
