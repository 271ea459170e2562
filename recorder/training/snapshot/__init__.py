"""`recorder snapshot`: one seeded training step, to compare with a later one."""
