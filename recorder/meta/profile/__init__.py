"""The profile, which describes one rig."""
