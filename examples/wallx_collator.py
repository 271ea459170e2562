"""A model's own collator: Wall-X's batch keys, from Hugging Face's tokenizer and Qwen's image processor.

python examples/wallx_collator.py recordings/demo Qwen/Qwen2.5-VL-3B-Instruct
"""

import sys

import torch
from transformers import AutoTokenizer, Qwen2VLImageProcessor

from recorder.training import collate, make_loaders

IMAGE, STATE, ACTION = "<|image_pad|>", "<|propri|>", "<|action|>"
MAX_TOKENS = 768
SETTINGS = {"keep_aspect": {"long_side": 256, "patch": 28}, "image_dtype": "uint8", "action_horizon": 21}


class WallXCollator:
    def __init__(self, tokenizer):
        tokenizer.add_tokens([IMAGE, STATE, ACTION], special_tokens=True)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = "left"
        self.tokenizer = tokenizer
        self.patches = Qwen2VLImageProcessor(do_resize=False)

    def __call__(self, samples):
        batch = collate(samples)
        views = [[view for view, real in zip(s["images"], s["image_mask"], strict=True) if real] for s in samples]
        pixels = self.patches(images=[view for each in views for view in each], return_tensors="pt")
        texts = [self.text(sample, each) for sample, each in zip(samples, views, strict=True)]
        tokens = self.tokenizer(texts, padding=True, return_tensors="pt")
        if tokens["input_ids"].shape[1] > MAX_TOKENS:
            raise ValueError(f"Cutting at {MAX_TOKENS} tokens would lose actions. Lower long_side.")
        return {
            "input_ids": tokens["input_ids"],
            "attention_mask": tokens["attention_mask"],
            **pixels,
            "proprioception": batch["state"][:, None],
            "agent_pos_mask": batch["state_mask"][:, None],
            "action_chunk": batch["action"],
            "dof_mask": batch["action_mask"] & ~batch["action_is_pad"][..., None],
            "moe_token_types": tokens["input_ids"] == self.tokenizer.convert_tokens_to_ids(ACTION),
            "frame_index": batch["frame_index"],
            "dataset_names": batch["dataset_name"],
        }

    def text(self, sample, views):
        """Put your model's wording here. Each picture needs a token for each of its merged patches."""
        side = self.patches.patch_size * self.patches.merge_size
        slots = sample["image_mask"].nonzero().flatten().tolist()  # named, so that none stands in for a missing one
        counts = [view[0].numel() // side**2 for view in views]
        pictures = " ".join(f"view {slot + 1}: {IMAGE * count}" for slot, count in zip(slots, counts, strict=True))
        task = f"{sample['prompt']} {sample.get('subtask', '')}".replace("<|", "< |")  # a task holds no special token
        return f"Observation: {pictures}\nInstruction: {task}\nState: {STATE}\n{ACTION * len(sample['action'])}"


if __name__ == "__main__":
    collator = WallXCollator(AutoTokenizer.from_pretrained(sys.argv[2]))
    for key, value in next(iter(make_loaders(sys.argv[1], 4, collator=collator, **SETTINGS).train)).items():
        print(key, tuple(value.shape) if torch.is_tensor(value) else value)
