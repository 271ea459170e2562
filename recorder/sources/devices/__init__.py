"""The transports for cameras and microphones that are plugged into this machine. See docs/devices.md."""
