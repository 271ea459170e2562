# Any LeRobot robot, through `recorder bridge`, which describes its own features, cameras and rate.
# For another machine or port: --endpoint robot=HOST:PORT
name: lerobot

sources:
  robot: {endpoint: "tcp://127.0.0.1:5590", protocol: described}
