use_case:
  - name: legal
    lora_weights: legal.safetensors
