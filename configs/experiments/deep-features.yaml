# A condition for `c2r experiment flicker --config`: four blocks of DINO, not one. A step costs over twice as much.
recipes: [none-lpips, 2x-lpips]
decoder: {model.encoder.blocks: "[0, 1, 2, 3]"}
bridge: {trainer.max_steps: 400}
