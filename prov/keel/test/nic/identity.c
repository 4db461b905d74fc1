/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/identity.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

Test(identity, is_read_from_the_devices_folder)
{
	struct ibv_device device = { .ibdev_path = "/tmp/keel-identity-XXXXXX" };
	struct keel_identity identity;
	FILE *node;

	cr_assert(mkdtemp(device.ibdev_path) && !chdir(device.ibdev_path));
	cr_assert(!mkdir("0001:3b:02.1", 0700) && !symlink("./0001:3b:02.1", "device") &&
		  !symlink("../../bus/pci/drivers/mlx5_core", "device/driver"));
	node = fopen("device/numa_node", "w");
	cr_assert(node && fputs("1\n", node) >= 0 && !fclose(node));

	keel_identity_read(&identity, &device, &(struct keel_nic_caps){ .family = "mlx" });
	cr_assert(!unlink("device/numa_node") && !unlink("device/driver") && !unlink("device") &&
		  !rmdir("0001:3b:02.1") && !rmdir(device.ibdev_path));

	cr_assert_str_eq(identity.driver, "mlx5_core");
	cr_assert(identity.on_pci && identity.pci.domain_id == 1 && identity.pci.bus_id == 0x3b &&
		  identity.pci.device_id == 2 && identity.pci.function_id == 1);
	cr_assert_eq(identity.numa_node, 1);
}

Test(identity, a_device_on_no_bus_has_its_familys_name)
{
	struct keel_identity identity;

	keel_identity_read(&identity, &(struct ibv_device){ 0 },
			   &(struct keel_nic_caps){ .family = "rxe" });
	cr_assert_str_eq(identity.driver, "rxe");
	cr_assert(!identity.on_pci && identity.numa_node == -1);
}

Test(identity, speed_is_that_of_all_lanes)
{
	cr_assert_eq(keel_port_speed(2, 32), 100000000000);
	cr_assert_eq(keel_port_speed(16, 128), 200000000000);
	cr_assert_eq(keel_port_speed(2, 256), 800000000000);
	cr_assert_geq(keel_port_speed(2, 1U << 20), 800000000000);
	cr_assert_eq(keel_port_speed(0, 0), 0);
}
