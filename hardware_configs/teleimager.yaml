# Unitree's teleimager with its default ports: a stereo head camera and two wrist cameras.
# The server sends only images: copy this file and add your robot's state as another source.
# For the robot's own computer: --host HOST
name: teleimager
fps: 30

sources:                    # a socket for each camera; a message is one JPEG, with no timestamp
  head_camera: {endpoint: "tcp://127.0.0.1:55555", protocol: jpeg}
  left_wrist_camera: {endpoint: "tcp://127.0.0.1:55556", protocol: jpeg}
  right_wrist_camera: {endpoint: "tcp://127.0.0.1:55557", protocol: jpeg}

# The server repeats a stalled camera's last image. One second of repeats is an outage.
cameras:
  # Both eyes come in one image, 1280x480. For a head with one eye, keep one camera and drop `size` and `crop`.
  head_left: {source: head_camera, size: [1280, 480], crop: [0, 0, 640, 480]}    # left, top, width, height
  head_right: {source: head_camera, size: [1280, 480], crop: [640, 0, 640, 480]}
  left_wrist: {source: left_wrist_camera}
  right_wrist: {source: right_wrist_camera}
