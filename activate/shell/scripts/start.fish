@GPUENV@ env --again --shell fish | source
