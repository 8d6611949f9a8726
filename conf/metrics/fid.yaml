# For images. It needs riskdiff[fid].
fid:
  _target_: torchmetrics.image.fid.FrechetInceptionDistance
  normalize: true
  feature_extractor_weights_path: null  # Inception's weights; null downloads them
