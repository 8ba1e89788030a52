"""Code generation: from a lowered program to C or CUDA source, and the arguments that it takes."""
