"""Text from distilgpt2 in Transformers 4, by a script that knows nothing of tensorspool.

pip install 'transformers==4.50.*' tf-keras
python examples/distilgpt2.py
tensorspool exec examples/distilgpt2.py     # the same tokens
"""

import time

import tensorflow as tf
from transformers import AutoTokenizer, TFAutoModelForCausalLM

NAME = "distilbert/distilgpt2"
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = TFAutoModelForCausalLM.from_pretrained(NAME)
generate = tf.function(model.generate)
prompt = tokenizer("The river runs past the mill, and", return_tensors="tf")

for _ in range(12):
    start = time.perf_counter()
    tokens = generate(**prompt, max_new_tokens=24, pad_token_id=tokenizer.eos_token_id)[0].numpy()
    print(f"{time.perf_counter() - start:6.2f} s  {tokens.tolist()}")
print(tokenizer.decode(tokens))
