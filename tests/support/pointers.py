"""What a clone made without Git LFS has in place of a large file."""

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 4096\n"
