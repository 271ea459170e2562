"""The transports for cameras and microphones that are plugged into this machine. See docs/how-to/devices.md."""
