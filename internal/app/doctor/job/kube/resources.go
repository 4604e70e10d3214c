package kube

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Each cluster names its own resources, so they are known by the words that the
// device plugins' manuals and the clouds use.
var (
	rdmaName = regexp.MustCompile(`(?i)rdma|infiniband|mlnx|mlx|mellanox|connectx|hostdev|(^|[/_.-])(roce|hca|efa|ib|cx[3-8])(v?\d|[_.-]|$)`)
	gpuName  = regexp.MustCompile(`^(nvidia|amd)\.com/(gpu|mig-)|(?i)/(\w+[.-])?v?gpu$|^nvidia\.com/\w*([AHB][1-8]00|A10|L40|V100)`)
	// otherName has the resources that are surely no network.
	otherName = regexp.MustCompile(`(?i)gpu|tpu|neuron|fuse|kvm|tun$|kubernetes\.io/|pod-eni|PrivateIPv4|batch-|kubevirt\.io/`)
)

// resources are amounts, by name.
type resources map[string]int64

func isExtended(name string) bool { return strings.Contains(name, "/") || isPlaceholder(name) }

func isRDMA(name string) bool {
	return isExtended(name) && rdmaName.MatchString(name)
}

func isEFA(name string) bool { return strings.HasSuffix(name, "/efa") }

func isGPU(name string) bool {
	return isExtended(name) && !isRDMA(name) && gpuName.MatchString(name)
}

// mayBeRDMA is true of a resource whose name does not say what it is.
func mayBeRDMA(name string) bool {
	return isExtended(name) && !isRDMA(name) && !isGPU(name) && !otherName.MatchString(name)
}

// names returns those of a kind, sorted, with or without an amount.
func names(list resources, is func(string) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(list)), func(name string) bool { return !is(name) })
}

func total(list resources, is func(string) bool) (sum int64) {
	for name, amount := range list {
		if is(name) {
			sum += max(0, amount)
		}
	}
	return sum
}

// hugeExponent is as in 1e999999999, whose arithmetic takes minutes.
var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

func parseQuantity(text string) (quantity resource.Quantity, ok bool) {
	const longest = 64
	if len(text) > longest || hugeExponent.MatchString(text) {
		return quantity, false
	}
	quantity, err := resource.ParseQuantity(strings.TrimSpace(text))
	return quantity, err == nil
}

// resourceList reads the extended resources. An amount that is not a number counts as 1.
func resourceList(n node) resources {
	list := resources{}
	for name, value := range n.fields() {
		if isExtended(name) {
			list[name] = 1
			if quantity, ok := parseQuantity(value.text()); ok {
				list[name] = quantity.Value()
			}
		}
	}
	return list
}

// isPlaceholder knows what envsubst, or the reader of a manual, is to replace.
func isPlaceholder(text string) bool {
	return strings.ContainsAny(text, "$<") || strings.Contains(text, "{{")
}

var capitals = regexp.MustCompile(`^[A-Z_]{4}[A-Z_\d]*$`)

// isPlaceholderAmount also knows one for sed, such as NUM_EFA.
func isPlaceholderAmount(text string) bool { return isPlaceholder(text) || capitals.MatchString(text) }
