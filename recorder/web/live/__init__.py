"""The live page of `recorder record --web`."""
