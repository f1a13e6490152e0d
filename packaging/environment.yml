# Everything that the build needs, with no root: see docs/reference/install.md.
name: railmap
channels:
  - conda-forge
dependencies:
  - c-compiler
  - cmake
  - make
  - pkg-config
  - jansson
  - expat
  - yaml
  - libunistring
  - libhwloc
  - libxml2-devel # hwloc.pc names it
  - cminpack
  - cmark-gfm
  - libmicrohttpd
  - gnuplot
  - rdma-core
  - openmpi >=5
