"""Files of rows, laid out as their writers do. Each picture and each value carries the number of its row."""

import json

import cv2
import numpy as np
import pytest

from recorder.meta.profile.profile import Profile
from recorder.probe.recordings import probe_recording
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.recordings.search import find_recordings

from .pictures import SIZE, jpeg, numbered

h5py = pytest.importorskip("h5py", reason="it has no wheels for this Python")

ROWS = 24
CAMERAS = {"cam_high": 0, "cam_left_wrist": 100}  # what each adds to the row's number
OSC = {"controller_configs": {"type": "OSC_POSE"}, "control_freq": 20}
LIMBS = ("left_arm", "right_arm", "left_ee", "right_ee")


def values(size, rows=ROWS, plus=0):
    return (np.arange(rows)[:, None] + np.arange(size) / 16 + plus).astype(np.float32)


def pictures(rows=ROWS, plus=0):
    return np.array([numbered(row + plus) for row in range(rows)])


def depths_mm(rows=ROWS):
    return np.array([np.full(SIZE[::-1], 500 + 20 * row, np.uint16) for row in range(rows)])


def _add_images(group, name, images, form):
    if form == "raw":
        return group.create_dataset(name, data=images, chunks=(1, *images.shape[1:]))
    if form == "gzip":
        return group.create_dataset(name, data=images, compression="gzip")
    if form == "channels first":
        return group.create_dataset(name, data=images.transpose(0, 3, 1, 2))
    encoded = [jpeg(image, swapped=form != "any length") for image in images]
    if form == "any length":
        array = group.create_dataset(name, (len(images),), h5py.vlen_dtype(np.uint8))
        for row, data in enumerate(encoded):
            array[row] = np.frombuffer(data, np.uint8)
        return array
    strings = np.array(encoded, f"S{max(map(len, encoded)) + 50}")
    if form == "strings":
        return group.create_dataset(name, data=strings)
    return group.create_dataset(
        name, data=strings.view(np.uint8).reshape(len(images), -1), chunks=(1, strings.itemsize)
    )


def aloha(path, form="padded", rows=ROWS, size=14, plus=0, **attributes):
    """Like ALOHA, it makes every array before it fills any."""
    with h5py.File(path, "w") as root:
        root.attrs.update({"sim": False} | attributes)
        for number, name in enumerate(("observations/qpos", "action", "observations/qvel", "observations/effort")):
            root[name] = values(size, rows, plus + 1000 * number)
        root["base_action"] = values(2, rows)
        for name, more in CAMERAS.items():
            _add_images(root, f"observations/images/{name}", pictures(rows, plus + more), form)
    return path


def robomimic(path, lengths=(ROWS, 9), cameras=True):
    with h5py.File(path, "w") as root:
        root.create_group("data").attrs["env_args"] = json.dumps({"env_name": "Lift", "type": 1, "env_kwargs": OSC})
        for number, rows in enumerate(lengths):
            demo, plus = root.create_group(f"data/demo_{number * 2}"), 100 * number
            demo.attrs["model_file"] = "<mujoco/>"
            demo.update(actions=values(7, rows, plus), states=values(32, rows))
            demo.update(rewards=np.arange(rows) / 4, dones=np.arange(rows) // max(1, rows - 1))
            sizes = {"eef_pos": 3, "eef_quat": 4, "eef_vel_lin": 3, "gripper_qpos": 2, "joint_pos": 7}
            for kind, later in (("obs", 0), ("next_obs", 1)):
                demo.update({f"{kind}/robot0_{name}": values(n, rows, plus + later) for name, n in sizes.items()})
                demo[f"{kind}/object"] = values(10, rows)
                if cameras:
                    _add_images(demo, f"{kind}/agentview_image", pictures(rows, plus + later), "gzip")
                    demo[f"{kind}/agentview_depth"] = (depths_mm(rows)[..., None] / 1000).astype(np.float32)
    return path


def libero(path, convention="opengl"):
    """Without a `convention` it has no attributes, as after OpenVLA's script."""
    with h5py.File(path, "w") as root:
        data = root.create_group("data")
        if convention:
            data.attrs["macros_image_convention"] = convention
            data.attrs["env_args"] = json.dumps({"env_name": "Libero_Tabletop", "env_kwargs": OSC})
            data.attrs["problem_info"] = json.dumps({"language_instruction": '"open the drawer"'})
        sizes = {"gripper_states": 2, "joint_states": 7, "ee_states": 6, "ee_pos": 3, "ee_ori": 3}
        data.update({f"demo_0/obs/{name}": values(size) for name, size in sizes.items()})
        data["demo_0/actions"] = values(7)
        data["demo_0/obs/agentview_rgb"] = pictures() if convention == "opencv" else pictures()[:, ::-1]
        data["demo_0/obs/agentview_depth"] = np.full((ROWS, *SIZE[::-1], 1), 0.99, np.float32)
    return path


def unitree(folder, rows=ROWS, goal="stack the cups", fps=30.0, edit=lambda row: row, depth=".png", sound=False):
    """`edit` changes a row in data.json, or returns None to leave it out."""
    for name in ("colors", "depths", "audios"):
        (folder / name).mkdir(parents=True)
    data = []
    for idx in range(rows):
        colors = {key: f"colors/{idx:06}_{key}.jpg" for key in ("color_0", "color_1")}
        for path, plus in zip(colors.values(), CAMERAS.values(), strict=True):
            (folder / path).write_bytes(jpeg(numbered(idx + plus)))
        row = {"idx": idx, "colors": colors, "depths": {"depth_0": f"depths/{idx:06}_depth_0{depth}"}}
        levels = depths_mm(idx + 1)[-1]
        cv2.imwrite(str(folder / row["depths"]["depth_0"]), levels if depth == ".png" else levels.astype(np.uint8))
        for section, plus in (("states", 0), ("actions", 1000)):
            joints = values(28, idx + 1, plus)[-1].reshape(4, 7).tolist()
            limbs = {limb: {"qpos": own, "qvel": [], "torque": []} for limb, own in zip(LIMBS, joints, strict=True)}
            row[section] = limbs | {"body": {"qpos": []}}
        row |= {"tactiles": None, "audios": {"mic": f"audios/{idx}.npy"} if sound else None, "sim_state": None}
        if sound:
            np.save(folder / row["audios"]["mic"], np.arange(100 * idx, 100 * idx + 100, dtype=np.int16))
        data.append(edit(row))
    info = {"image": {"fps": fps}, "audio": {"sample_rate": 3000}, "joint_names": {limb: [] for limb in LIMBS}}
    whole = {"info": info, "text": {"goal": goal}, "data": [row for row in data if row]}
    (folder / "data.json").write_text(json.dumps(whole, indent=4))
    return folder


def guessed(path, rate=None):
    """The profile that the probe makes of the first recording there."""
    return Profile.model_validate(StarterProfile(probe_recording(find_recordings([path], rate)[0])).profile())
