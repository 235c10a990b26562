"""Captions and other answers from a vision-language model."""

import re
import threading
from collections.abc import Sequence

import numpy as np
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from c2r.media.frames import Frame, fit_size, resize, size_of
from c2r.runtime.precision import best_device, frozen_dtype
from c2r.runtime.pretrained import load_pretrained, loading

NUM_FRAMES, NUM_PIXELS, MAX_TOKENS = 4, 512 * 288, 128


class VisionLanguageModel:
    """Answers one fixed prompt about a few frames of a clip. It is thread-safe."""

    def __init__(self, name: str, prompt: str, max_tokens: int) -> None:
        device = best_device()
        with loading(name):
            self.processor = AutoProcessor.from_pretrained(name, trust_remote_code=False)
        self.model = load_pretrained(AutoModelForImageTextToText, name, dtype=frozen_dtype(device)).to(device)
        if hasattr(self.processor.image_processor, "do_image_splitting"):  # which would make each frame 17 tiles
            self.processor.image_processor.do_image_splitting = False
        self.prompt, self.max_tokens, self.lock = prompt, max_tokens, threading.Lock()

    def __call__(self, frames: Sequence[Frame]) -> str:
        """Return the model's answer. Decoding is greedy, so a clip always gets the same one."""
        size = fit_size(size_of(frames[0]), NUM_PIXELS, 1)
        numbers = np.unique(np.linspace(0, len(frames) - 1, NUM_FRAMES).round().astype(int))
        images = [{"type": "image", "image": Image.fromarray(resize(frames[number], size))} for number in numbers]
        messages = [{"role": "user", "content": [*images, {"type": "text", "text": self.prompt}]}]
        with self.lock:
            inputs = self.processor.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
            ).to(self.model.device, self.model.dtype)
            tokens = self.model.generate(**inputs, max_new_tokens=self.max_tokens, do_sample=False)
            answer = self.processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return " ".join(answer.split())

    def caption(self, frames: Sequence[Frame]) -> str:
        """Answer in whole sentences."""
        caption = self(frames)
        whole_sentences = re.match(r".*[.!?]", caption)  # `max_tokens` may have cut the last one short
        return whole_sentences[0] if whole_sentences else caption
