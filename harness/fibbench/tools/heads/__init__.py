"""The protocols `attentive` and `videoglue`, which train a pooling head on tokens."""
