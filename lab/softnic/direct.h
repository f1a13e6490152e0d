/*
 * A program that writes the rings itself calls nothing when it posts or polls. So the NIC notes
 * which thread took a CQ from mlx5dv_init_obj, and works for it whenever it reads the clock.
 */
#pragma once

/* Does nothing in other threads. */
void softnic_serve_direct(void);
