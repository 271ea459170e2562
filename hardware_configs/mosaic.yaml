# Cameras side by side in one JPEG, as the image server of xr_teleoperate (up to v1.1) sends them.
# The server sends only images: copy this file and add your robot's state as a second source.
# For the robot's own computer: --host HOST
name: mosaic
fps: 30

sources:
  cams:
    endpoint: tcp://127.0.0.1:5555
    protocol: jpeg
    # In the server's test mode, a time and a count come before the image. To use them:
    # time_field: time
    # counter_field: count

# The message does not state its layout, so `size` rejects an image of another size. One decode serves all four.
cameras:
  head_left: {source: cams, size: [2560, 480], crop: [0, 0, 640, 480]}    # left, top, width, height
  head_right: {source: cams, size: [2560, 480], crop: [640, 0, 640, 480]}
  left_wrist: {source: cams, size: [2560, 480], crop: [1280, 0, 640, 480]}
  right_wrist: {source: cams, size: [2560, 480], crop: [1920, 0, 640, 480]}
  # A camera may also have `rotate: 180` (degrees clockwise) and `resize: [320, 240]`.
