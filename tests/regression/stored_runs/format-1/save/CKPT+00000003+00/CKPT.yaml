end-of-epoch: false
format_version: 1
healthy: true
step: 3
unixtime: 1798203096.3290153
valid:
  accuracy: 0.05454545454545454
  contrastive_loss: 4.76727655584162
  diversity_loss: 0.5084514617919922
  feature_penalty: 0.27016122991388497
  loss: 4.818121615323153
  masked_share: 0.49107142857142855
  perplexity: 7.8647763338955965
