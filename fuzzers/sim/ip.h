/* What the link and the scripted peer do to the outer headers of a finished packet. */
#ifndef RF_SIM_IP_H
#define RF_SIM_IP_H

#include <stddef.h>
#include <stdint.h>

enum {
    RF_IPV4_BYTES = 20,
    RF_IPV4_LENGTH_AT = 2,
    RF_IPV4_CHECKSUM_AT = 10,
    RF_IPV4_DESTINATION_AT = 16,
    RF_IPV4_ADDRESS_BYTES = 4,
    RF_IPV6_BYTES = 40,
    RF_IPV6_LENGTH_AT = 4,
    RF_IPV6_DESTINATION_AT = 24,
    RF_UDP_BYTES = 8,
    RF_UDP_LENGTH_AT = 4,
    RF_BTH_BYTES = 12,
    RF_ECN_CONGESTION = 3,
};

/* RF_IPV4_BYTES or RF_IPV6_BYTES; 0 if the packet does not hold a whole header of either. */
size_t rf_ip_header_bytes(const uint8_t *packet, size_t length);

/* These leave alone a packet that has no such header. The lengths are IP's and UDP's. */
void rf_ip_fix_lengths(uint8_t *packet, size_t length);
void rf_ip_fix_checksum(uint8_t *packet, size_t length);
void rf_ip_mark_congestion(uint8_t *packet, size_t length);

#endif
