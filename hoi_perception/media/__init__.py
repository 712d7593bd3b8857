"""Pictures, videos, image messages and prediction files, in and out."""
