//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// verbs is libibverbs, once loadVerbs has succeeded. Typed calls allocate, so
// those on the data path are plain addresses.
var verbs struct {
	getDeviceList      func(count *int32) **abi.Device
	freeDeviceList     func(**abi.Device)
	openDevice         func(*abi.Device) *abi.Context
	closeDevice        func(*abi.Context) int32
	queryDevice        func(*abi.Context, *abi.DeviceAttr) int32
	queryPort          func(*abi.Context, uint8, *abi.PortAttr) int32
	queryPKey          func(ctx *abi.Context, port uint8, index int32, key *[2]byte) int32
	getAsyncEvent      func(*abi.Context, *abi.AsyncEvent) int32
	ackAsyncEvent      func(*abi.AsyncEvent)
	allocPD            func(*abi.Context) *abi.PD
	deallocPD          func(*abi.PD) int32
	regMR              func(pd *abi.PD, addr, length uintptr, access uint32) *abi.MR
	deregMR            func(*abi.MR) int32
	createCompChannel  func(*abi.Context) *abi.CompChannel
	destroyCompChannel func(*abi.CompChannel) int32
	createCQ           func(ctx *abi.Context, size int32, user uintptr, channel *abi.CompChannel, vector int32) *abi.CQ
	resizeCQ           func(*abi.CQ, int32) int32
	destroyCQ          func(*abi.CQ) int32
	createQP           func(*abi.PD, *abi.QPInitAttr) *abi.QP
	modifyQP           func(qp *abi.QP, attr *abi.QPAttr, mask int32) int32
	queryQP            func(qp *abi.QP, attr *abi.QPAttr, mask int32, init *abi.QPInitAttr) int32
	destroyQP          func(*abi.QP) int32
	statusText         func(status uint32) string

	// These are nil before rdma-core 32 and 34.
	queryGIDTable func(ctx *abi.Context, entries *abi.GIDEntry, count uintptr, flags uint32, size uintptr) int
	regDMABUF     func(pd *abi.PD, offset uint64, length uintptr, iova uint64, fd int32, access uint32) *abi.MR

	getCQEvent, ackCQEvents uintptr

	release release
}

// libc comes with libibverbs, which links it.
var libc struct {
	errnoLocation func() *int32
	calloc        func(count, size uintptr) unsafe.Pointer
	free          func(unsafe.Pointer)
}

// rdmacm is librdmacm, once loadCM has succeeded.
var rdmacm struct {
	createEventChannel  func() *abi.EventChannel
	destroyEventChannel func(*abi.EventChannel)
	getEvent            func(*abi.EventChannel, **abi.CMEvent) int32
	ackEvent            func(*abi.CMEvent) int32
	createID            func(channel *abi.EventChannel, id **abi.CMID, user uintptr, portSpace uint32) int32
	destroyID           func(*abi.CMID) int32
	setOption           func(id *abi.CMID, level, name int32, value unsafe.Pointer, size uintptr) int32
	bindAddr            func(*abi.CMID, *abi.Sockaddr) int32
	resolveAddr         func(id *abi.CMID, local, remote *abi.Sockaddr, milliseconds int32) int32
	resolveRoute        func(id *abi.CMID, milliseconds int32) int32
	initQPAttr          func(id *abi.CMID, attr *abi.QPAttr, mask *int32) int32
	listen              func(id *abi.CMID, backlog int32) int32
	connect             func(*abi.CMID, *abi.ConnParam) int32
	accept              func(*abi.CMID, *abi.ConnParam) int32
	reject              func(id *abi.CMID, data *byte, length uint8) int32
	establish           func(*abi.CMID) int32
	disconnect          func(*abi.CMID) int32
}

// The variable for each of the libraries' functions.
var (
	verbsFunctions = map[string]any{
		"ibv_get_device_list":      &verbs.getDeviceList,
		"ibv_free_device_list":     &verbs.freeDeviceList,
		"ibv_open_device":          &verbs.openDevice,
		"ibv_close_device":         &verbs.closeDevice,
		"ibv_query_device":         &verbs.queryDevice,
		"ibv_query_port":           &verbs.queryPort,
		"ibv_query_pkey":           &verbs.queryPKey,
		"ibv_get_async_event":      &verbs.getAsyncEvent,
		"ibv_ack_async_event":      &verbs.ackAsyncEvent,
		"ibv_alloc_pd":             &verbs.allocPD,
		"ibv_dealloc_pd":           &verbs.deallocPD,
		"ibv_reg_mr":               &verbs.regMR,
		"ibv_dereg_mr":             &verbs.deregMR,
		"ibv_create_comp_channel":  &verbs.createCompChannel,
		"ibv_destroy_comp_channel": &verbs.destroyCompChannel,
		"ibv_create_cq":            &verbs.createCQ,
		"ibv_resize_cq":            &verbs.resizeCQ,
		"ibv_destroy_cq":           &verbs.destroyCQ,
		"ibv_create_qp":            &verbs.createQP,
		"ibv_modify_qp":            &verbs.modifyQP,
		"ibv_query_qp":             &verbs.queryQP,
		"ibv_destroy_qp":           &verbs.destroyQP,
		"ibv_wc_status_str":        &verbs.statusText,
		"ibv_get_cq_event":         &verbs.getCQEvent,
		"ibv_ack_cq_events":        &verbs.ackCQEvents,
	}
	optionalVerbsFunctions = map[string]any{"_ibv_query_gid_table": &verbs.queryGIDTable, "ibv_reg_dmabuf_mr": &verbs.regDMABUF}
	libcFunctions          = map[string]any{"__errno_location": &libc.errnoLocation, "calloc": &libc.calloc, "free": &libc.free}
	cmFunctions            = map[string]any{
		"rdma_create_event_channel":  &rdmacm.createEventChannel,
		"rdma_destroy_event_channel": &rdmacm.destroyEventChannel,
		"rdma_get_cm_event":          &rdmacm.getEvent,
		"rdma_ack_cm_event":          &rdmacm.ackEvent,
		"rdma_create_id":             &rdmacm.createID,
		"rdma_destroy_id":            &rdmacm.destroyID,
		"rdma_set_option":            &rdmacm.setOption,
		"rdma_bind_addr":             &rdmacm.bindAddr,
		"rdma_resolve_addr":          &rdmacm.resolveAddr,
		"rdma_resolve_route":         &rdmacm.resolveRoute,
		"rdma_init_qp_attr":          &rdmacm.initQPAttr,
		"rdma_listen":                &rdmacm.listen,
		"rdma_connect":               &rdmacm.connect,
		"rdma_accept":                &rdmacm.accept,
		"rdma_reject":                &rdmacm.reject,
		"rdma_establish":             &rdmacm.establish,
		"rdma_disconnect":            &rdmacm.disconnect,
	}
)

var loadVerbs = sync.OnceValue(func() error {
	lib, err := load("libibverbs.so.1", "libibverbs1 ibverbs-providers", verbsFunctions, libcFunctions)
	if err != nil {
		return err
	}
	for name, function := range optionalVerbsFunctions {
		_ = bind(lib, name, function)
	}
	mappings, _ := os.ReadFile("/proc/self/maps")
	verbs.release = releaseIn(string(mappings))
	return nil
})

var loadCM = sync.OnceValue(func() error {
	if err := loadVerbs(); err != nil {
		return err
	}
	_, err := load("librdmacm.so.1", "librdmacm1", cmFunctions)
	return err
})

// A release is a version of rdma-core. The zero value is an unknown one.
type release struct{ major, minor int }

// releaseIn finds the release in the name of libibverbs' file, as in libibverbs.so.1.14.44.0.
// No function tells it.
func releaseIn(paths string) (r release) {
	_, version, _ := strings.Cut(paths, "libibverbs.so.1.")
	if _, err := fmt.Sscanf(version, "%d.%d.%d", new(int), &r.major, &r.minor); err != nil {
		return release{}
	}
	return r
}

func load(file, packages string, functions ...map[string]any) (uintptr, error) {
	lib, err := purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return 0, fmt.Errorf("cannot load %s (%w); install it: apt install %s, or dnf install libibverbs librdmacm",
			file, err, packages)
	}
	for _, variables := range functions {
		for name, variable := range variables {
			if bind(lib, name, variable) != nil {
				return 0, fmt.Errorf("%s has no %s; install rdma-core 23 or later", file, name)
			}
		}
	}
	return lib, nil
}

// bind sets a func or uintptr variable to the library's function of that name.
func bind(lib uintptr, name string, variable any) error {
	address, err := purego.Dlsym(lib, name)
	if err != nil {
		return err
	}
	if plain, ok := variable.(*uintptr); ok {
		*plain = address
	} else {
		purego.RegisterFunc(variable, address)
	}
	return nil
}
