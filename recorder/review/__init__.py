"""The web pages: `recorder review`, and the live page of `recorder record --web`."""
