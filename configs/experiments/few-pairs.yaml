# A condition for `c2r experiment flicker --config`: each pair is seen 80 times, as the paper's are 68 times.
recipes: [none-lpips, 2x-lpips]
bridge: {data.max_images: 30}
