"""The public objects. Their methods only hand plain values to the layers below."""
