//go:build !linux

package tree

import (
	"errors"
	"io/fs"
	"os"
)

type volume struct{ syncsWhole bool }

func volumeOf(*os.File) volume              { return volume{} }
func syncVolume(*os.File) error             { return errors.ErrUnsupported }
func startWriteBack(*os.File, int64, int64) {}
func sameChangeTime(_, _ fs.FileInfo) bool  { return true }

func (*folder) openUnnamed() *os.File       { return nil }
func (*folder) name(*os.File, string) error { return errors.ErrUnsupported }

func exposeMappedWrites(*os.File) {}

func passesOnACL(*os.File) bool                 { return false }
func (*folder) dropInheritedACL(*os.File) error { return nil }

func hasAttributes(*os.File) bool { return false }
