package host

import (
	"errors"
	"fmt"
	"io/fs"
)

const devicesPath = "sys/class/infiniband"

// A Device is one of the kernel's RDMA devices.
type Device struct {
	Name     string
	Driver   string
	Model    string // such as MT4119
	Board    string // the PSID, on a ConnectX
	Firmware string
	NodeGUID string // as 0c42:a103:0065:1b2c; all zeros on a virtual function that was given none
	PCI      *PCI   // nil for a device in software
	Ports    []Port
}

// Devices returns the devices in order of name. An error means that the list may
// be incomplete; a machine without RDMA gives none.
func (m Machine) Devices() ([]Device, error) {
	root := m.root()
	network := newNetwork(root, m.InterfaceAddrs)
	var devices []Device
	err := eachDevice(root, func(name string, dir folder) {
		devices = append(devices, readDevice(name, dir, network))
	})
	return devices, err
}

func eachDevice(root folder, visit func(name string, dir folder)) error {
	class := root.sub(devicesPath)
	names, err := class.names()
	for _, name := range names {
		// A device that is being removed is still listed for a moment.
		if info, err := class.stat(name); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
			continue
		}
		visit(name, class.sub(name))
		if *root.lookupsLeft == 0 {
			err = errTooManyFiles
			break
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("list the RDMA devices in /%s: %w", devicesPath, err)
	}
	return nil
}

func readDevice(name string, dir folder, network *network) Device {
	device := Device{
		Name:     name,
		Driver:   readDriver(dir),
		Model:    dir.text("hca_type"),
		Board:    dir.text("board_id"),
		Firmware: dir.text("fw_ver"),
		NodeGUID: parseGUID(dir.text("node_guid")),
		PCI:      readPCI(dir.sub("device")),
	}
	for _, number := range dir.sub("ports").numbers() {
		device.Ports = append(device.Ports, readPort(device, portFolder{dir, number}, network))
	}
	return device
}

const rxeDriver = "rdma_rxe"

func readDriver(dir folder) string {
	// rxe has no bus to name its driver. Of InfiniBand-style devices, only it has a parent.
	if dir.has("parent") && dir.text("node_type") == nodeTypeCA {
		return rxeDriver
	}
	return parseUevent(dir.text("device/uevent"), "DRIVER")
}
