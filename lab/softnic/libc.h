#pragma once

/* N if this descriptor was opened as /dev/infiniband/uverbsN, else -1. */
int softnic_device_of(int file);
