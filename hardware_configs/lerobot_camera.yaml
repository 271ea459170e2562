# LeRobot's ZeroMQ image server (lerobot.cameras.zmq.image_server), with its default camera.
# The server sends only images: copy this file and add your robot's state as a second source.
# For another machine: --host HOST
name: lerobot_camera
fps: 30

sources:
  cams:
    endpoint: tcp://127.0.0.1:5555
    protocol: lerobot-camera    # JSON; the server swaps red and blue, and the recorder swaps them back

cameras:                        # one for each name in the server's configuration
  head_camera: {source: cams}
